"""The swap test: does an answer change when only what tells the group does?"""
