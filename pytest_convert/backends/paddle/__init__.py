"""PaddlePaddle, on what X2Paddle makes of the model."""
